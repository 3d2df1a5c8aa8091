"""spark-submit [Spark's options] jobs/ensemble.py [the options of `hopscale ensemble`]"""

import sys

from hopscale.cli.main import main

main(["ensemble", *sys.argv[1:]])
