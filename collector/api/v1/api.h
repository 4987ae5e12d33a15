/* The routes that read the store, and the import of other tools' profiles. */
#pragma once

#include "collector/ingest/ingest.h"
#include "collector/query/selection.h"

/* It must outlive the server's stop. */
struct api {
	struct query_context context;
	Ingest *ingest;
};

void api_add_routes(struct api *api, TallyServer *server);
void api_metrics(const struct api *api, GString *out);
