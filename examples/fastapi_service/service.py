"""A FastAPI service whose backend is whatever `jobs.toml` says.

uvicorn service:app
taskferry --app service:runtime worker
"""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException
from taskferry import JobNotFound, State, Taskferry, task

runtime = Taskferry.from_mapping(tomllib.loads(Path("jobs.toml").read_text()))
app = FastAPI()


@task
def commonest_words(text: str) -> dict[str, int]:
    return dict(Counter(re.findall(r"\w+", text.lower())).most_common(3))


@app.post("/reports", status_code=202)
async def order_report(text: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    handle = await commonest_words.asubmit(runtime, text)
    return {"id": handle.id}


@app.get("/reports/{id}")
async def read_report(id: str) -> dict[str, object]:
    try:
        handle = runtime.get(id)
        state = await handle.astatus()
    except JobNotFound:
        raise HTTPException(404) from None
    return {"state": state, "words": await handle.aresult() if state is State.SUCCEEDED else None}
