/*
 * What only the ordinary, dynamic agent links: stand-ins for the functions of two libraries, which
 * load the library at the first call. libcurl brings twenty others, which take a third of the time
 * of `stat -- true`. Relocating libpfm4's tables takes 2 MB, and only vendors' event names need it.
 */
#include <curl/curl.h>
#include <dlfcn.h>
#include <glib.h>
#include <perfmon/pfmlib.h>
#include <stdbool.h>

struct library {
	const char *files[2]; /* the first that loads is used */
	void *handle;
	bool was_tried;
};

/* Debian gives its GnuTLS build a name of its own. */
static struct library curl = { { "libcurl-gnutls.so.4", "libcurl.so.4" } };
static struct library pfm = { { "libpfm.so.4" } };

static bool load(struct library *library)
{
	static GMutex lock;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (library->was_tried)
		return library->handle;
	library->was_tried = true;
	for (size_t i = 0; i < G_N_ELEMENTS(library->files) && library->files[i]; i++)
		if ((library->handle = dlopen(library->files[i], RTLD_LAZY)))
			return true;
	g_warning("cannot load a library: %s\n  install the package that has it", dlerror());
	return false;
}

/* The program ends as it would have, had the dynamic loader missed the function. */
static void *find(struct library *library, const char *name)
{
	void *function = load(library) ? dlsym(library->handle, name) : NULL;

	if (!function) {
		g_warning("cannot go on without %s()", name);
		_Exit(127);
	}
	return function;
}

#define REAL(library, name) ((__typeof__(name) *)find(&(library), #name))

/* Only the linker sees the real name, since a header's `const` differs from version to version. */
#define STAND_IN(type, name, parameters)                                                           \
	type forward_##name parameters __asm__(#name);                                             \
	type forward_##name parameters

#define FORWARD(library, type, name, parameters, ...)                                              \
	STAND_IN(type, name, parameters)                                                           \
	{                                                                                          \
		return REAL(library, name)(__VA_ARGS__);                                           \
	}

/* The one further argument is a pointer or a 64-bit integer, which are passed alike. */
#define FORWARD_OPTION(name, option_type)                                                          \
	STAND_IN(CURLcode, name, (CURL * easy, option_type option, ...))                           \
	{                                                                                          \
		va_list rest;                                                                      \
                                                                                                   \
		va_start(rest, option);                                                            \
		void *value = va_arg(rest, void *);                                                \
		va_end(rest);                                                                      \
		return REAL(curl, name)(easy, option, value);                                      \
	}

G_STATIC_ASSERT(sizeof(void *) == sizeof(curl_off_t));

/* A function that is missing here makes the linker add its library to every start again. */
/* clang-format off */
FORWARD_OPTION(curl_easy_setopt, CURLoption)
FORWARD_OPTION(curl_easy_getinfo, CURLINFO)
FORWARD(curl, CURL *, curl_easy_init, (void))
FORWARD(curl, void, curl_easy_cleanup, (CURL *easy), easy)
FORWARD(curl, const char *, curl_easy_strerror, (CURLcode code), code)
FORWARD(curl, void, curl_free, (void *memory), memory)
FORWARD(curl, CURLM *, curl_multi_init, (void))
FORWARD(curl, CURLMcode, curl_multi_cleanup, (CURLM *multi), multi)
FORWARD(curl, CURLMcode, curl_multi_add_handle, (CURLM *multi, CURL *easy), multi, easy)
FORWARD(curl, CURLMcode, curl_multi_remove_handle, (CURLM *multi, CURL *easy), multi, easy)
FORWARD(curl, CURLMcode, curl_multi_perform, (CURLM *multi, int *running), multi, running)
FORWARD(curl, CURLMsg *, curl_multi_info_read, (CURLM *multi, int *left), multi, left)
FORWARD(curl, CURLMcode, curl_multi_wakeup, (CURLM *multi), multi)
FORWARD(curl, CURLMcode, curl_multi_poll,
	(CURLM *multi, struct curl_waitfd *fds, unsigned n_fds, int timeout_ms, int *n_ready),
	multi, fds, n_fds, timeout_ms, n_ready)
FORWARD(curl, struct curl_slist *, curl_slist_append, (struct curl_slist *list, const char *text),
	list, text)
FORWARD(curl, void, curl_slist_free_all, (struct curl_slist *list), list)
FORWARD(curl, CURLU *, curl_url, (void))
FORWARD(curl, void, curl_url_cleanup, (CURLU *url), url)
FORWARD(curl, CURLUcode, curl_url_set,
	(CURLU *url, CURLUPart part, const char *text, unsigned flags), url, part, text, flags)
FORWARD(curl, CURLUcode, curl_url_get,
	(CURLU *url, CURLUPart part, char **text, unsigned flags), url, part, text, flags)

FORWARD(pfm, const char *, pfm_strerror, (int code), code)
FORWARD(pfm, int, pfm_get_event_next, (int event), event)
FORWARD(pfm, pfm_err_t, pfm_get_pmu_info, (pfm_pmu_t pmu, pfm_pmu_info_t *info), pmu, info)
FORWARD(pfm, pfm_err_t, pfm_get_event_info, (int event, pfm_os_t os, pfm_event_info_t *info),
	event, os, info)
FORWARD(pfm, pfm_err_t, pfm_get_event_attr_info,
	(int event, int attr, pfm_os_t os, pfm_event_attr_info_t *info), event, attr, os, info)
FORWARD(pfm, pfm_err_t, pfm_get_os_event_encoding,
	(const char *name, int modes, pfm_os_t os, void *request), name, modes, os, request)
/* clang-format on */

/* A mistyped event comes here too, and must not end an agent that lacks the library. */
pfm_err_t pfm_initialize(void)
{
	return load(&pfm) ? REAL(pfm, pfm_initialize)() : PFM_ERR_NOTSUPP;
}
