/*
 * Label sets. A label belongs either to a source, like `host`, or to some of a source's samples and
 * counters, like `comm`. A label set holds the values that one sample or counter has of the latter.
 */
#pragma once

#include <stddef.h>

/* The one sample label that is in no label set: each sample has its CPU in a column of its own. */
#define TALLY_CPU_LABEL "cpu"
/* The process's name, which profiles show as the outermost frame. */
#define TALLY_PROCESS_LABEL "comm"

struct tally_label {
	const char *name, *value;
};

/* In strcmp() order of name, with no empty value, so equal sets are equal label by label. */
struct tally_label_set {
	const struct tally_label *labels;
	size_t n_labels;
};

/* "" if the set has no such label. */
const char *tally_label_set_value(const struct tally_label_set *set, const char *name);
