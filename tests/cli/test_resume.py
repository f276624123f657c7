def test_a_failure_prints_the_command_that_resumes_it(project):
    step = "from pipelines.asl.sdk import states\n"
    project.write("pipeline.py", "dict(deploy=False, after_deploy=states.Fail('Tell'))", step)
    command = project("run", "pipeline.py").stdout.rpartition("steps that finished: pipelines ")[2].split()
    project.write("pipeline.py", "dict(deploy=False, after_deploy=states.Pass('Tell'))", step)
    resumed = project(*command)
    assert (command[0], resumed.exit_code) == ("resume", 0)
    assert "Training was done by the earlier run" in resumed.stdout
