from workers.commands import main

raise SystemExit(main())
