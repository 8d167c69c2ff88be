"""The pages that look across all DAGs."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []
