/* The labels that the agent gives samples. To add one, add a row to the table in table.c. */
#pragma once

#include "agent/labels/task.h"

/* The value of a label that is known to apply, but could not be read in time. */
#define LABEL_UNKNOWN "[unknown]"
#define LABEL_VALUE_SIZE 257

struct label {
	const char *name;
	/* NULL or "" if the task has none. It may build the value in `buffer`. */
	const char *(*value)(const struct task *task, char buffer[LABEL_VALUE_SIZE]);
	/*
	 * How many values a window takes as they come. limit.h says what happens to further ones.
	 */
	unsigned limit;
	/* Only in recordings and captures on demand: an always-on capture would have too many. */
	bool on_demand;
	bool of_wall_clock; /* only in captures of that event */
	bool of_cgroup;	    /* a cgroup's accounts have it too */
	/*
	 * An environment variable, and else a key of OTEL_RESOURCE_ATTRIBUTES, whose value comes
	 * before that of `value`. Nothing else of an environment is kept.
	 */
	const char *variable, *attribute;
	unsigned pod_field; /* for a label that --pod-label copies, its enum pod_field; else 0 */
};

extern const struct label *const label_table;
unsigned label_table_size(void);
/* -1 if no row has that name. */
int label_row(const char *name);
/* Adds a row for each --pod-label. Call it once, before anything else uses the table. */
bool label_table_add_pod_labels(char *const *texts, GError **error);

/* The task's value of the label in that row; "" if it has none, or if it is not known. */
const char *label_value(unsigned row, const struct task *task, char buffer[LABEL_VALUE_SIZE]);
