import sys
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.notifying.sending import tell_news
from sweep_tool.status.opening import Others, Query, open_for_preview

file, *overrides = sys.argv[1:]
try:
    tell_news(open_for_preview(Query(Path(file), tuple(overrides), others=Others.UNDER_WAY)))
except (SweepError, OSError) as error:
    sys.exit(f"warning: could not notify: {error}")
