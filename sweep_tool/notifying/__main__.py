import sys
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.notifying.sending import tell_news
from sweep_tool.status.opening import Others, Query, view_ahead
from sweep_tool.strategies.registry import make_plan

file, *overrides = sys.argv[1:]
try:
    query = Query(Path(file), tuple(overrides), others=Others.UNDER_WAY)
    tell_news(view_ahead(make_plan(query.file, query.overrides), query, may_write=False))
except (SweepError, OSError) as error:
    sys.exit(f"warning: could not notify: {error}")
