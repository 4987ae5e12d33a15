/*
 * Gives an answer's audit the kernel's accounts of the cgroups that it is about: those whose labels
 * the selector accepts, and those that its samples came from.
 */
#pragma once

#include "collector/query/source_list.h"

/* Notes that the selection has samples with these labels. */
void service_accounts_note_samples(SourceList *sources, const struct store_series_facts *row);
bool service_accounts_audit(const SourceList *sources, TallyAudit *audit, GError **error);

/* What stands for a label set's cgroup on one source, in a hash table of direct keys. */
void *service_accounts_key(const struct store_source *source, const struct tally_label_set *labels);
