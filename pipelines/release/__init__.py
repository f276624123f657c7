"""All that follows a sound job: evaluation, the judge, the registry and the release history."""
