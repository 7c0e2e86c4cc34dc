from consortium.commands import main

raise SystemExit(main())
