"""The forms of `governance.motions`, module for module. A form's fields are its motion's terms."""
