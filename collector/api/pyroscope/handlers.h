/* The handlers in the table of routes. */
#pragma once

#include "tally/http/http.h"

bool call_profile_stats(TallyRequest *request, void *context, GError **error);
bool call_profile_types(TallyRequest *request, void *context, GError **error);
bool call_label_names(TallyRequest *request, void *context, GError **error);
bool call_label_values(TallyRequest *request, void *context, GError **error);
bool call_series(TallyRequest *request, void *context, GError **error);

bool call_select_series(TallyRequest *request, void *context, GError **error);

bool call_select_stacktraces(TallyRequest *request, void *context, GError **error);
bool call_select_profile(TallyRequest *request, void *context, GError **error);
bool call_diff(TallyRequest *request, void *context, GError **error);

bool get_render(TallyRequest *request, void *context, GError **error);
bool get_render_diff(TallyRequest *request, void *context, GError **error);
