#include "collector/annotations/annotations.h"

#include "collector/annotations/deploys.h"
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"

#define MAX_LISTED 1000

static json_t *annotation_json(const Annotation *annotation)
{
	return json_pack("{so so so so sb}", "id",
			 annotation->id ? json_string(annotation->id) : json_null(), "time",
			 tally_json_time(annotation->unix_ns), "text",
			 tally_json_text(annotation->text), "match",
			 tally_json_text(annotation->match), "automatic", !annotation->id);
}

static int compare_times(const void *left, const void *right)
{
	const Annotation *a = *(Annotation *const *)left, *b = *(Annotation *const *)right;

	return COMPARE(a->unix_ns, b->unix_ns) ?: strcmp(a->text, b->text) ?: strcmp(a->match, b->match);
}

bool get_annotations(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	g_autoptr(GPtrArray) all = selection ? annotations_list(selection, error) : NULL;

	if (!all || !deploys_find(selection, all, error) || !selection_check(selection, 0, error))
		return false;

	json_t *list = json_array();

	g_ptr_array_sort(all, compare_times);
	for (unsigned i = all->len - MIN(all->len, MAX_LISTED); i < all->len; i++)
		json_array_append_new(list, annotation_json(all->pdata[i]));
	tally_reply_json(
		request, 200,
		json_pack("{so sb}", "annotations", list, "truncated", all->len > MAX_LISTED));
	return true;
}

bool post_annotation(TallyRequest *request, void *api, GError **error)
{
	if (tally_request_host_scope(request))
		return tally_fail(error, TALLY_ERROR_DENIED,
				  "a host's token cannot add an annotation, which others would "
				  "see\n  use the ingest token");

	g_autoptr(json_t) body = tally_request_json(request, error);
	g_autoptr(Annotation) annotation =
		body ? annotation_parse(body, tally_request_unix_ns(request), error) : NULL;

	if (!annotation || !annotations_add(((struct api *)api)->context.store, annotation, error))
		return false;
	tally_reply_json(request, 201, annotation_json(annotation));
	return true;
}

bool delete_annotation(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Annotation) annotation = annotations_remove(((struct api *)api)->context.store,
							      tally_request_id(request), error);

	if (annotation)
		tally_reply_json(request, 200, annotation_json(annotation));
	return annotation;
}
