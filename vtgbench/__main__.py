from vtgbench.cli import main

raise SystemExit(main())
