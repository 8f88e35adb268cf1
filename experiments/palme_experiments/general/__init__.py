"""What a model can do besides driving a robot, on files that the user names."""
