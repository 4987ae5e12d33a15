/*
 * Numbers the groups of a query by those labels of `by` that belong to samples, and hands rows
 * over by group. The rest of a group, its source's labels and its bucket, is the caller's.
 */
#pragma once

#include "collector/store/labels.h"

typedef struct Tags Tags;

Tags *tags_new(const char *const *by, store_group_fn each, void *context);
void tags_free(Tags *tags);

/* From 1. */
uint32_t tags_of_series(Tags *tags, const struct series *series);
/* The tag of that part of a series' group that ran on one CPU. */
uint32_t tags_on_cpu(Tags *tags, uint32_t tag, int32_t cpu);
size_t tags_count(const Tags *tags);
size_t tags_bytes(const Tags *tags);

/* Whether rows of this source and bucket may be summed with those of the last tags_enter(). */
bool tags_match(const Tags *tags, const Source *source, int64_t bucket_ns);
/* Says whose the rows are from now on. The source is borrowed. */
void tags_enter(Tags *tags, const Source *source, int64_t bucket_ns);

/* Rows are held back until their group has many, or until tags_flush(). */
bool tags_give(Tags *tags, uint32_t tag, const struct store_weight *row, GError **error);
bool tags_flush(Tags *tags, GError **error);
