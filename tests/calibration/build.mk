.PHONY: calibrate
calibrate: all $(PYTHON_SCHEMAS) ## Hold answers against known truths, for 5 minutes; CALIBRATE=--help
	@$(PYTHON) -B tests/calibration/run.py $(CALIBRATE)
