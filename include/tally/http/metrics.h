/* The Prometheus text format. */
#pragma once

#include <glib.h>

#define TALLY_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Starts a family. `type` is "counter", whose name ends in _total, or "gauge". */
void tally_metric_family(GString *out, const char *name, const char *type, const char *help);
/* One line of the current family, with pairs of label name and value. NaN writes nothing. */
void tally_metric_value(GString *out, const char *name, double value, ...) G_GNUC_NULL_TERMINATED;
/* A family of one value without labels; a counter if its name ends in _total. */
void tally_metric(GString *out, const char *name, const char *help, double value);
