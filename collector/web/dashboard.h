/* The dashboard: one page, built from src/ and embedded in the collector. */
#pragma once

#include "tally/http/http.h"

/* The files are public. The page asks for a token when the routes that it reads want one. */
void dashboard_add_routes(TallyServer *server);
