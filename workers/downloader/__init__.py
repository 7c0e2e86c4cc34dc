"""The Hub's client in a process of its own. Unlike a thread, that can be ended when it stalls."""
