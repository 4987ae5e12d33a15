/* `tally-collector --check`: verifies a whole store, and changes nothing. */
#pragma once

#include "collector/store/store.h"

typedef struct Check Check;

/* Prints a line for each damaged part. Fails with TALLY_ERROR_DAMAGED if there is any. */
bool check_store(const struct store_options *options, GError **error);

/* For back ends: names one damaged part. */
void check_report(Check *check, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* For back ends: names the hole in a document of DAMAGE_KIND. A store_document_fn. */
bool check_report_hole(void *check, const struct store_document *document, GError **error);
