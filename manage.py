#!/usr/bin/env python
from consortium.commands import main

if __name__ == "__main__":
    raise SystemExit(main())
