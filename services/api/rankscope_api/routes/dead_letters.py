"""Events that were set aside."""

from fastapi import APIRouter

router = APIRouter(prefix="/api/dead-letters", tags=["dead letters"])
