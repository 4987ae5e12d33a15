#include "collector/api/pyroscope/ingest_call.h"

#include <xxhash.h>

#include "collector/api/pyroscope/columns.h"
#include "collector/api/pyroscope/multipart.h"

#define APP_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_./-"
#define USUAL_SAMPLE_RATE 100
#define MAX_CONFIG_BYTES (64 * KIB)
#define YEAR_S (366 * 24 * 3600)

#define refuse(error, ...) tally_fail(error, TALLY_ERROR_INVALID, __VA_ARGS__)

/* What an application's name may end in, after a dot. The first is also what none means. */
static const struct kind {
	const char *suffix, *event, *unit; /* no unit: it counts samples of time */
} kinds[] = {
	{ "cpu", "cpu-clock" },
	{ "itimer", "cpu-clock" },
	{ "wall", "wall-clock" },
	{ "alloc_objects", "alloc_objects", TALLY_UNIT_COUNT },
	{ "alloc_space", "alloc_space", TALLY_UNIT_BYTES },
	{ "inuse_objects", "inuse_objects", TALLY_UNIT_COUNT },
	{ "inuse_space", "inuse_space", TALLY_UNIT_BYTES },
	{ "goroutines", "goroutine", TALLY_UNIT_COUNT },
	{ "mutex_count", "mutex_contentions", TALLY_UNIT_COUNT },
	{ "mutex_duration", "mutex_delay", TALLY_UNIT_NS },
	{ "block_count", "block_contentions", TALLY_UNIT_COUNT },
	{ "block_duration", "block_delay", TALLY_UNIT_NS },
};

/* What `name` says. */
struct name {
	Sender *sender;
	const struct kind *kind; /* or NULL */
	bool is_cumulative;
};

static bool refuse_name(const char *text, GError **error)
{
	return refuse(error,
		      "name: '%.200s' is not an application's name with labels\n"
		      "  write name=shop or name=shop{env=prod,zone=a}",
		      text);
}

static void read_application(struct name *name, char *application)
{
	char *dot = strrchr(application, '.');

	for (size_t i = 0; dot && dot > application && i < G_N_ELEMENTS(kinds); i++)
		if (g_str_equal(dot + 1, kinds[i].suffix))
			name->kind = &kinds[i];
	if (dot && name->kind)
		*dot = '\0';
	sender_add_label(name->sender, SERVICE_LABEL, application);
}

static bool read_name(struct name *name, const char *text, GError **error)
{
	g_auto(GStrv) halves = g_strsplit(text, "{", 2);
	char *application = halves[0] ? g_strstrip(halves[0]) : NULL;

	if (!application || !*application || application[strspn(application, APP_CHARACTERS)] ||
	    (halves[1] && !g_str_has_suffix(g_strstrip(halves[1]), "}")))
		return refuse_name(text, error);
	read_application(name, application);
	if (!halves[1])
		return true;
	halves[1][strlen(halves[1]) - 1] = '\0';

	g_auto(GStrv) labels = g_strsplit(halves[1], ",", -1);

	for (char **label = labels; *label; label++) {
		char *equals, *value;

		if (!*g_strstrip(*label))
			continue;
		equals = strchr(*label, '=');
		if (!equals || equals == *label)
			return refuse_name(text, error);
		*equals = '\0';
		value = g_strstrip(equals + 1);
		sender_add_label(name->sender, g_strstrip(*label), value);
		if (g_str_equal(*label, CUMULATIVE_LABEL))
			name->is_cumulative = g_str_equal(value, "true");
	}
	return true;
}

/* A number's size tells its unit. One from 1970 or before is a clock that was never read. */
static bool read_time(const struct ingest_call *call, const char *name, const char *text,
		      int64_t *unix_ns, GError **error)
{
	gint64 number = 0;

	if (text && !g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL)) {
		if (tally_parse_time(text, call->now_unix_ns, unix_ns, error))
			return true;
		g_prefix_error(error, "%s: ", name);
		return false;
	}
	while (number >= YEAR_S && number <= INT64_MAX / 1000)
		number *= 1000;
	*unix_ns = number < YEAR_S ? 0 : number;
	return true;
}

static bool read_window(struct push_profile *profile, const struct ingest_call *call,
			GError **error)
{
	int64_t from_ns, until_ns;

	if (!read_time(call, "from", call->from, &from_ns, error) ||
	    !read_time(call, "until", call->until, &until_ns, error))
		return false;
	if (until_ns && until_ns < from_ns)
		return refuse(error, "until is before from");
	profile->start_unix_ns = from_ns ?: until_ns;
	profile->duration_ns = from_ns && until_ns ? until_ns - from_ns : 0;
	return true;
}

/* It counts only where a profile gives no unit of its own, since senders misstate it. */
static bool read_sample_rate(struct tally_import_push *details, const char *text, GError **error)
{
	guint64 rate;

	if (!g_ascii_string_to_unsigned(text ?: "0", 10, 0, NS_PER_S, &rate, NULL))
		return refuse(error, "sampleRate: '%.40s' is not a number of samples a second",
			      text);
	details->unit = TALLY_UNIT_NS;
	details->scale = NS_PER_S / (rate ?: USUAL_SAMPLE_RATE);
	return true;
}

static bool refuse_jfr(GError **error)
{
	return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
			  "this is a Java Flight Recorder file, which the collector does not read\n"
			  "  have the Java SDK (2.9.0 or later) send OTLP, with "
			  "PYROSCOPE_FORMAT=otlp");
}

static json_t *read_config(Push *push, GBytes *part, GError **error)
{
	g_autoptr(GBytes) text = push_inflate(push, part, error);
	g_autoptr(json_t) config = NULL;

	if (!text)
		return NULL;
	if (g_bytes_get_size(text) <= MAX_CONFIG_BYTES)
		config = json_loadb(g_bytes_get_data(text, NULL) ?: "", g_bytes_get_size(text),
				    JSON_DECODE_ANY, NULL);
	if (json_is_object(config) || json_is_null(config))
		return g_steal_pointer(&config);
	tally_error_set(error, TALLY_ERROR_INVALID,
			"sample_type_config is not a JSON object of at most %zu KiB",
			MAX_CONFIG_BYTES / KIB);
	return NULL;
}

static bool add_multipart(Push *push, struct pushed_pprof pushed, const char *content_type,
			  GBytes *body, GError **error)
{
	g_autoptr(GHashTable) parts = multipart_parse(content_type, body, error);
	g_autoptr(json_t) config = NULL;
	GBytes *part;

	if (!parts)
		return false;
	if (g_hash_table_contains(parts, "jfr"))
		return refuse_jfr(error);
	if (g_hash_table_contains(parts, "prev_profile"))
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "the part prev_profile asks the collector to take a difference\n"
				  "  upgrade the SDK, which then takes it itself");
	part = g_hash_table_lookup(parts, "sample_type_config");
	if (part && !(pushed.config = config = read_config(push, part, error)))
		return false;
	part = g_hash_table_lookup(parts, "profile");
	return part ? columns_add(push, &pushed, part, error)
		    : refuse(error, "the multipart body has no part named profile");
}

/* In the format `lines`, each line is one sample. */
static GBytes *fold_lines(GBytes *lines)
{
	GString *out = g_string_new(NULL);
	size_t size;
	const char *text = g_bytes_get_data(lines, &size);
	bool has_frames = false;

	for (size_t i = 0; i <= size; i++) {
		if (i < size && text[i] != '\n' && text[i] != '\r') {
			has_frames |= !g_ascii_isspace(text[i]);
			g_string_append_c(out, text[i]);
			continue;
		}
		g_string_append(out, has_frames ? " 1\n" : "\n");
		has_frames = false;
	}
	return g_string_free_to_bytes(out);
}

/* Text has no column to name its event. The application's suffix does, or else its units. */
static const struct kind *kind_of_text(const struct name *name, const struct ingest_call *call)
{
	static const struct {
		const char *units, *of_sum, *of_level;
	} by_units[] = { { "objects", "alloc_objects", "inuse_objects" },
			 { "bytes", "alloc_space", "inuse_space" },
			 { "goroutines", "goroutines", "goroutines" },
			 { "lock_samples", "mutex_count", "mutex_count" },
			 { "lock_nanoseconds", "mutex_duration", "mutex_duration" },
			 { "samples", "cpu", "cpu" } };
	bool is_level = g_strcmp0(call->aggregation, "average") == 0;

	for (size_t i = 0; !name->kind && i < G_N_ELEMENTS(by_units); i++)
		for (size_t k = 0; k < G_N_ELEMENTS(kinds); k++)
			if (g_str_equal(call->units ?: "samples", by_units[i].units) &&
			    g_str_equal(kinds[k].suffix,
					is_level ? by_units[i].of_level : by_units[i].of_sum))
				return &kinds[k];
	return name->kind;
}

static bool add_text(Push *push, struct push_profile profile, const struct kind *kind, GBytes *text,
		     GError **error)
{
	if (!kind)
		return refuse(error, "units must be samples, objects, bytes, goroutines, "
				     "lock_samples or lock_nanoseconds");
	profile.event = kind->event;
	profile.format = "folded";
	profile.digest = XXH3_64bits(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
	if (kind->unit)
		profile.details = (struct tally_import_push){ .unit = kind->unit, .scale = 1 };
	if (tally_column_is_level(kind->event))
		profile.details.aggregation = TALLY_AGGREGATION(LEVEL);
	return push_add_file(push, &profile, text, error);
}

static bool add_body(Push *push, const struct ingest_call *call, const struct name *name,
		     const struct pushed_pprof *pushed, GBytes *body, GError **error)
{
	size_t size;
	const char *data = g_bytes_get_data(body, &size) ?: "";
	/* A pprof file has an empty first string, and so a NUL. */
	const char *format = call->format ?: memchr(data, '\0', size) ? "pprof" : "folded";

	if (g_str_equal(format, "jfr") || (size > 4 && memcmp(data, "FLR", 4) == 0))
		return refuse_jfr(error);
	if (multipart_is_type(call->content_type))
		return add_multipart(push, *pushed, call->content_type, body, error);
	if (g_str_equal(format, "pprof"))
		return columns_add(push, pushed, body, error);
	if (g_str_equal(format, "folded") || g_str_equal(format, "groups"))
		return add_text(push, pushed->profile, kind_of_text(name, call), body, error);
	if (!g_str_equal(format, "lines"))
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "the collector does not read the format '%.40s'\n"
				  "  send pprof, folded or lines",
				  format);

	g_autoptr(GBytes) folded = fold_lines(body);

	return add_text(push, pushed->profile, kind_of_text(name, call), folded, error);
}

bool ingest_call_read(Push *push, const struct ingest_call *call, GError **error)
{
	g_auto(Sender) sender = sender_new();
	struct pushed_pprof pushed = { { &sender } };
	struct name name = { &sender };
	g_autoptr(GBytes) body = NULL;

	if (!read_name(&name, call->name ?: "", error) ||
	    !read_window(&pushed.profile, call, error) ||
	    !read_sample_rate(&pushed.profile.details, call->sample_rate, error))
		return false;
	pushed.cumulative = name.is_cumulative ? CUMULATIVE_ALL : CUMULATIVE_NONE;
	body = push_inflate(push, call->body, error);
	return body && add_body(push, call, &name, &pushed, body, error);
}
