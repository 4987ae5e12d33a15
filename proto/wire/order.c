#include "tally/wire/order.h"

#include "tally/base/options.h"
#include "tally/base/selector.h"
#include "tally/base/text.h"
#include "tally/wire/batch.h"

#define MAX_LIST_ITEMS 32
#define MAX_TEXT_BYTES 4096
#define MIN_DURATION_NS (10 * NS_PER_MS)

#define FIELD(name, type, member)                                                                  \
	{                                                                                          \
		name, 0, OPTION_##type, offsetof(TallyOrder, member)                               \
	}

static const struct tally_option fields[] = {
	FIELD("name", TEXT, name),
	FIELD("events", LIST, events),
	FIELD("counters", LIST, counters),
	FIELD("service_counters", NUMBER, service_counters),
	FIELD("mode", TEXT, mode),
	FIELD("period", NUMBER, period),
	FIELD("frequency", NUMBER, frequency),
	FIELD("pid", NUMBER, pid),
	FIELD("cpus", TEXT, cpus),
	FIELD("cgroup", TEXT, cgroup),
	FIELD("call_graph", TEXT, call_graph),
	FIELD("include", LIST, include),
	FIELD("duration", DURATION, duration_ns),
	{ 0 },
};

TallyOrder *tally_order_new(void)
{
	return g_new0(TallyOrder, 1);
}

TallyOrder *tally_order_copy(const TallyOrder *order)
{
	TallyOrder *copy = g_memdup2(order, sizeof(*order));

	for (const struct tally_option *field = fields; field->name; field++) {
		void *member = G_STRUCT_MEMBER_P(copy, field->offset);

		if (field->type == OPTION_TEXT)
			*(char **)member = g_strdup(*(char **)member);
		else if (field->type == OPTION_LIST)
			*(GStrv *)member = g_strdupv(*(GStrv *)member);
	}
	return copy;
}

void tally_order_free(TallyOrder *order)
{
	if (order)
		tally_options_clear(fields, order);
	g_free(order);
}

bool tally_order_samples(const TallyOrder *order)
{
	return g_strcmp0(order->mode, "count") != 0;
}

const char *const *tally_order_events(const TallyOrder *order)
{
	static const char *const usual[] = { "cpu-clock", NULL };

	return order->events ? (const char *const *)order->events : usual;
}

/* A config file spells call_graph with a hyphen, as it does every key. */
static const struct tally_option *find_field(const char *name, GError **error)
{
	g_autofree char *spelled = g_strdelimit(g_strdup(name), "-", '_');
	const char *names[G_N_ELEMENTS(fields)] = { 0 };

	for (size_t i = 0; fields[i].name; i++) {
		if (g_ascii_strcasecmp(spelled, fields[i].name) == 0)
			return &fields[i];
		names[i] = fields[i].name;
	}

	const char *nearest = tally_text_nearest(name, names);
	g_autofree char *all = g_strjoinv(", ", (char **)names);
	tally_error_set(error, TALLY_ERROR_UNKNOWN_FIELD, "a capture has no field '%.64s'\n  %s %s",
			name, nearest ? "the nearest is" : "it has", nearest ?: all);
	return NULL;
}

/* Which labels its samples have, only an agent knows. */
static bool check_include(const char *selector, GError **error)
{
	g_autoptr(TallySelector) parsed = tally_selector_parse(selector, error);

	if (!parsed)
		return false;
	for (const char *const *label = tally_selector_labels(parsed); *label; label++)
		if (tally_label_is_builtin(*label))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "samples have no label '%s'\n  include them by one of "
					  "theirs, such as comm or unit",
					  *label);
	return true;
}

static bool check_choice(const char *field, char *value, const char *const *choices, GError **error)
{
	g_autofree char *all = g_strjoinv(", ", (char **)choices);

	for (char *at = value; at && *at; at++)
		*at = g_ascii_tolower(*at);
	return !value || g_strv_contains(choices, value) ||
	       tally_fail(error, TALLY_ERROR_INVALID, "%s is '%.64s', and must be one of %s", field,
			  value, all);
}

static bool check_together(const TallyOrder *order, GError **error)
{
	if (order->period && order->frequency)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a capture has a period or a frequency, not both");
	if ((order->pid != 0) + (order->cpus != NULL) + (order->cgroup != NULL) > 1)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a capture has one target: a pid, cpus or a cgroup");
	if (!tally_order_samples(order) &&
	    (order->period || order->frequency || order->call_graph || order->include))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"a capture that only counts takes no period, frequency, call graph "
			"or include");
	return true;
}

/* Zero stands for a field that was not given, so it cannot be given: pid 0 is not every process. */
static bool check_range(const TallyOrder *order, const struct tally_option *field, GError **error)
{
	const void *member = (const char *)order + field->offset;
	uint64_t most = member == &order->period	     ? INT64_MAX
			: member == &order->service_counters ? TALLY_MAX_SERVICE_COUNTERS
							     : INT32_MAX;

	if (field->type == OPTION_NUMBER && *(const uint64_t *)member - 1 >= most)
		return tally_fail(error, TALLY_ERROR_INVALID, "%s must be from 1 to %s",
				  field->name, tally_digits(most).text);
	if (field->type == OPTION_LIST && g_strv_length(*(const GStrv *)member) > MAX_LIST_ITEMS)
		return tally_fail(error, TALLY_ERROR_INVALID, "%s is given more than %d times",
				  field->name, MAX_LIST_ITEMS);
	if (field->type == OPTION_DURATION &&
	    (order->duration_ns < MIN_DURATION_NS || order->duration_ns > TALLY_MAX_ORDER_NS))
		return tally_fail(error, TALLY_ERROR_INVALID, "duration must be from %s to %s",
				  tally_duration_text(MIN_DURATION_NS).text,
				  tally_duration_text(TALLY_MAX_ORDER_NS).text);
	return true;
}

bool tally_order_set(TallyOrder *order, const char *field, const char *value, GError **error)
{
	static const char *const modes[] = { "sample", "count", NULL };
	static const char *const call_graphs[] = { "auto", "fp", "none", NULL };
	const struct tally_option *row = find_field(field, error);

	if (!row)
		return false;
	if (!*value || strlen(value) > MAX_TEXT_BYTES || !g_utf8_validate(value, -1, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID, "%s must be 1 to %d bytes of UTF-8",
				  row->name, MAX_TEXT_BYTES);
	if (row->offset == offsetof(TallyOrder, include) && !check_include(value, error))
		return false;
	return tally_options_set(fields, order, row->name, value, error) &&
	       check_range(order, row, error) &&
	       (!order->name || tally_capture_name_check(order->name, error)) &&
	       check_choice("mode", order->mode, modes, error) &&
	       check_choice("call_graph", order->call_graph, call_graphs, error) &&
	       check_together(order, error);
}

static bool set_from_json(TallyOrder *order, const struct tally_option *field, const json_t *value,
			  GError **error)
{
	bool numeric = field->type == OPTION_NUMBER || field->type == OPTION_DURATION;
	char number[G_ASCII_DTOSTR_BUF_SIZE];

	if (json_is_string(value))
		return tally_order_set(order, field->name, json_string_value(value), error);
	if (numeric && json_is_integer(value))
		return tally_order_set(order, field->name,
				       tally_digits(json_integer_value(value)).text, error);
	if (numeric && json_is_real(value))
		return tally_order_set(
			order, field->name,
			g_ascii_formatd(number, sizeof(number), "%.15g", json_real_value(value)),
			error);
	return tally_fail(error, TALLY_ERROR_INVALID, "%s must be a %s", field->name,
			  field->type == OPTION_NUMBER ? "number" : "string");
}

TallyOrder *tally_order_from_json(const json_t *object, GError **error)
{
	g_autoptr(TallyOrder) order = tally_order_new();
	const char *name = NULL;
	json_t *value = NULL;

	if (!json_is_object(object)) {
		tally_error_set(error, TALLY_ERROR_INVALID, "a capture is a JSON object");
		return NULL;
	}
	json_object_foreach ((json_t *)object, name, value) {
		const struct tally_option *field = find_field(name, error);

		if (!field)
			return NULL;

		bool several = field->type == OPTION_LIST && json_is_array(value);
		size_t count = several ? json_array_size(value) : !json_is_null(value);
		for (size_t i = 0; i < count; i++)
			if (!set_from_json(order, field, several ? json_array_get(value, i) : value,
					   error))
				return NULL;
	}
	return g_steal_pointer(&order);
}

static json_t *list_json(const char *const *items)
{
	if (!items[1])
		return json_string(items[0]);

	json_t *array = json_array();
	for (; *items; items++)
		json_array_append_new(array, json_string(*items));
	return array;
}

/* People's form where that is exact, and else seconds to the nanosecond. */
static json_t *duration_json(int64_t ns)
{
	int64_t again = 0;

	if (tally_parse_duration(tally_duration_text(ns).text, &again, NULL) && again == ns)
		return json_string(tally_duration_text(ns).text);
	if (ns % NS_PER_S == 0)
		return json_sprintf("%ds", (int)(ns / NS_PER_S));
	return json_sprintf("%d.%09ds", (int)(ns / NS_PER_S), (int)(ns % NS_PER_S));
}

json_t *tally_order_json(const TallyOrder *order)
{
	json_t *object = json_pack("{soss}", "events", list_json(tally_order_events(order)), "mode",
				   order->mode ?: "sample");

	for (const struct tally_option *field = fields; field->name; field++) {
		const void *member = (const char *)order + field->offset;
		json_t *value = NULL;

		if (field->type == OPTION_TEXT && *(char *const *)member)
			value = json_string(*(char *const *)member);
		else if (field->type == OPTION_LIST && *(const GStrv *)member)
			value = list_json(*(const char *const *const *)member);
		else if (field->type == OPTION_NUMBER && *(const uint64_t *)member)
			value = json_integer(*(const json_int_t *)member);
		else if (field->type == OPTION_DURATION && order->duration_ns)
			value = duration_json(order->duration_ns);
		if (value)
			json_object_set_new(object, field->name, value);
	}
	return object;
}

char *tally_order_make_id(const char *kind, int64_t unix_ns)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(unix_ns / NS_PER_S);
	g_autofree char *stamp = g_date_time_format(time, "%Y%m%d-%H%M%S");

	return g_strdup_printf("%s-%s-%06x", kind, stamp, g_random_int() & 0xffffff);
}

/* The first event's name, which for the plain ones needs no host to parse it. */
static char *guess_event(const TallyOrder *order)
{
	const char *first = tally_order_events(order)[0];

	first += strspn(first, "{ ");

	g_autofree char *name = g_strndup(first, strcspn(first, ",} "));
	char *terms = strstr(name, "/period=") ?: strstr(name, "/freq=");
	if (terms)
		*terms = '\0';
	return g_steal_pointer(&name);
}

void tally_order_add_links(const TallyOrder *order, const char *base_url, const char *event,
			   int64_t from_unix_ns, int64_t to_unix_ns, int64_t margin_ns,
			   json_t *capture)
{
	int64_t from_s = (from_unix_ns - margin_ns) / NS_PER_S;
	int64_t to_s = (to_unix_ns + margin_ns) / NS_PER_S;
	g_autofree char *first = event ? g_strdup(event) : guess_event(order);
	g_autofree char *escaped = g_uri_escape_string(first, ":/", false);
	g_autofree char *selection =
		g_strdup_printf("capture=%s&event=%s&from=%s&to=%s", order->name, escaped,
				tally_digits(from_s).text, tally_digits(to_s).text);

	json_object_set_new(capture, "event", tally_json_text(first));
	json_object_set_new(capture, "from", tally_json_time(from_s * NS_PER_S));
	json_object_set_new(capture, "to", tally_json_time(to_s * NS_PER_S));
	json_object_set_new(capture, "profile",
			    base_url && tally_order_samples(order)
				    ? json_sprintf("%s/v1/profile?%s", base_url, selection)
				    : json_null());
	json_object_set_new(capture, "counters",
			    base_url ? json_sprintf("%s/v1/counters?%s", base_url, selection)
				     : json_null());
}
