"""spark-submit [Spark's options] jobs/refresh.py [the options of `hopscale refresh`]"""

import sys

from hopscale.cli.main import main

main(["refresh", *sys.argv[1:]])
