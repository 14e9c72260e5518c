import sys

from cfxkit.cli import main

sys.exit(main())
