/* The back end's erase() and purge(); see eraser.h. */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/eraser.h"

enum step_result ch_erase(void *self, struct erasure *erasure, GError **error);
enum step_result ch_purge(void *self, struct purge *purge, GError **error);

/* STEP_WAITING while any mutation of the database is under way. */
enum step_result ch_wait_for_mutations(ClickHouse *self, GError **error);
/* Begins a mutation and gives STEP_WAITING, or STEP_DONE if no row meets the condition. */
enum step_result ch_delete_rows(ClickHouse *self, const char *table, const char *condition,
				GError **error);
