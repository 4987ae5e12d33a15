/* The handlers in the table of routes. The context of each is the struct api. */
#pragma once

#include "collector/api/v1/api.h"

bool get_profile(TallyRequest *request, void *api, GError **error);
bool get_function(TallyRequest *request, void *api, GError **error);
bool get_lines(TallyRequest *request, void *api, GError **error);
bool get_diff(TallyRequest *request, void *api, GError **error);

bool get_regressions(TallyRequest *request, void *api, GError **error);

bool get_ratios(TallyRequest *request, void *api, GError **error);

bool get_timeline(TallyRequest *request, void *api, GError **error);
bool get_counters(TallyRequest *request, void *api, GError **error);

bool get_hosts(TallyRequest *request, void *api, GError **error);
bool delete_host(TallyRequest *request, void *api, GError **error);

bool get_export(TallyRequest *request, void *api, GError **error);
bool get_opened(TallyRequest *request, void *api, GError **error);

bool get_annotations(TallyRequest *request, void *api, GError **error);
bool post_annotation(TallyRequest *request, void *api, GError **error);
bool delete_annotation(TallyRequest *request, void *api, GError **error);

bool delete_data(TallyRequest *request, void *api, GError **error);
bool post_import(TallyRequest *request, void *api, GError **error);
