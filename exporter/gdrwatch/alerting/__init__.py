"""The life cycle of a finding, and its delivery to PagerDuty and Alertmanager."""
