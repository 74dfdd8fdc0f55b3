"""Diagnosing a run again."""

from fastapi import APIRouter

router = APIRouter(prefix="/api/runs", tags=["runs"])
