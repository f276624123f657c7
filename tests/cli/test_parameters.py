import json


def test_a_parameter_is_read_by_its_type_and_a_wrong_one_is_refused(project):
    (project.folder / "graph.py").write_text("""
from pipelines import GraphPipeline, Parameter, step
@step(runs_on="lambda")
def echo(code: str, n: int, on: bool) -> list:
    return [code, n, on]
pipeline = GraphPipeline(echo(Parameter("code", ""), Parameter("n", 1), Parameter("on", False)), pipeline_name="graph")
""")
    done = project("run", "graph.py", "--json", "-p", "code=007", "-p", "n=7", "-p", "on=True")
    assert json.loads(done.stdout)["steps"][0]["value"] == ["007", 7, True]
    for given, cause in (("n=x", "Give a whole number"), ("m=1", 'has no parameter "m"')):
        refused = project("run", "graph.py", "-p", given)
        assert (refused.exit_code, cause in refused.stdout) == (2, True)
