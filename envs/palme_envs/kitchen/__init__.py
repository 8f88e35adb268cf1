"""The kitchen: a mobile manipulator that fetches things and puts them away."""
