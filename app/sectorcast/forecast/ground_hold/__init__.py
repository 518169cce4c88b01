"""The ground hold that a flight gets from a traffic management program or from the weather at its destination."""
