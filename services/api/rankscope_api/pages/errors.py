"""A problem as a page, for a browser that asked for one."""

from fastapi import Request, Response

from rankscope_api.browsers import wants_page
from rankscope_api.pages.site import page, site_of
from rankscope_api.problems import Problem
from rankscope_report.pages.rendering import render


def answer_to(request: Request, problem: Problem) -> Response:
    if not wants_page(request):
        return problem.response()
    if "endpoint" not in request.scope and problem.document.status == 404:
        problem = Problem(404, "there is no page at this address")
    document = render("error.html", site_of(request), problem=problem.document, run_id=request.path_params.get("id"))
    response = page(document, problem.document.status)
    response.headers.update(problem.headers or {})
    return response
