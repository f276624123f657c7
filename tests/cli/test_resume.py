def test_a_failure_prints_the_command_that_resumes_it(project):
    step = "from pipelines.asl.sdk import states\n"
    project.write("my.py", "dict(deploy=False, after_deploy=states.Fail('Tell'))", step)
    failed = project("run", "my.py", "--stage", "dev", "--root", "cloud")
    command = failed.stdout.rpartition("steps that finished: pipelines ")[2].split()
    project.write("my.py", "dict(deploy=False, after_deploy=states.Pass('Tell'))", step)
    resumed = project(*command)
    assert (command[0], resumed.exit_code) == ("resume", 0)
    assert "Training was done by the earlier run" in resumed.stdout


def test_logs_and_the_ending_tell_a_graphs_steps_apart(project):
    (project.folder / "graph.py").write_text("""
from pipelines import GraphPipeline, Train, TrainingJob
job = TrainingJob.from_script("train.py", framework="sklearn", version="1.9-0", hyperparameters={"flaw": "crash"})
pipeline = GraphPipeline(Train(job, name="a"), Train(job, name="b"), pipeline_name="graph")
""")
    text = project("run", "graph.py", "--name", "x").stdout
    assert "did not complete: a (TrainingFailed), b (TrainingFailed)." in text
    for step in "ab":
        assert f"pipelines logs x --step {step}\n  It ends: ZeroDivisionError: the toy broke\n" in text
    (heading,) = (
        line for line in project("logs", "last", "--step", "b").stdout.splitlines() if "==>" in line
    )
    assert "-b-1/" in heading
    assert "the run's steps are: a, b" in project("logs", "last", "--step", "c").stderr
