/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/print.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "common/progress.h"

#define LAST_CODE_POINT 0x10ffff

/* What a failed write has left, for the JSON of the failure. */
static struct {
	bool is_known;
	uint64_t durable, uncertain;
} partial;

/* The length of the character at @text in this thread's locale, or 0. */
static size_t decode(const char *text, wchar_t *wide)
{
	mbstate_t state = { 0 };
	size_t len = mbrtowc(wide, text, strnlen(text, MB_LEN_MAX), &state);

	return len <= MB_LEN_MAX && *wide <= LAST_CODE_POINT ? len : 0;
}

/* These count as printable, but reorder the rest of the line. */
static bool changes_direction(wchar_t wide)
{
	return (wide >= 0x202a && wide <= 0x202e) ||
	       (wide >= 0x2066 && wide <= 0x2069);
}

static void print_escaped(FILE *stream, const char *text)
{
	while (*text) {
		wchar_t wide;
		size_t len = decode(text, &wide);

		if (*text == '\\')
			fputs("\\\\", stream);
		else if (len && iswprint((wint_t)wide) &&
			 !changes_direction(wide))
			fwrite(text, 1, len, stream);
		else
			for (size_t i = 0; i < MAX(len, 1); i++)
				fprintf(stream, "\\x%02x", (uint8_t)text[i]);
		text += MAX(len, 1);
	}
}

void print_text(FILE *stream, const char *text)
{
	if (isatty(fileno(stream)))
		print_escaped(stream, text);
	else
		fputs(text, stream);
}

/* JSON is UTF-8 whatever the user's locale. */
static locale_t utf8_locale(void)
{
	static locale_t utf8;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	return utf8;
}

static size_t decode_utf8(const char *text, wchar_t *wide)
{
	locale_t before = uselocale(utf8_locale());
	size_t len = decode(text, wide);

	uselocale(before);
	return len;
}

static bool is_utf8(const char *text)
{
	wchar_t wide;
	size_t len;

	while (*text && (len = decode_utf8(text, &wide)))
		text += len;
	return !*text;
}

static void print_hex(FILE *stream, const char *text)
{
	while (*text)
		fprintf(stream, "%02x", (uint8_t)*text++);
}

static void add_printed(json_object *object, const char *name, const char *text,
			void (*print)(FILE *stream, const char *text))
{
	char *printed = NULL;
	size_t len;
	FILE *stream = open_memstream(&printed, &len);

	if (stream) {
		locale_t before = uselocale(utf8_locale());

		print(stream, text);
		uselocale(before);
		fclose(stream);
	}
	json_object_object_add(
		object, name, printed ? json_object_new_string(printed) : NULL);
	free(printed);
}

void json_add_text(json_object *object, const char *name, const char *text)
{
	char hex_name[64];

	if (is_utf8(text)) {
		json_object_object_add(object, name,
				       json_object_new_string(text));
		return;
	}
	snprintf(hex_name, sizeof(hex_name), "%s_hex", name);
	add_printed(object, name, text, print_escaped);
	add_printed(object, hex_name, text, print_hex);
}

void json_add_number(json_object *object, const char *name, uint64_t number)
{
	json_object_object_add(object, name, json_object_new_uint64(number));
}

static void add_real(json_object *object, const char *name, double real)
{
	char text[32];

	snprintf(text, sizeof(text), "%.6g", real);
	json_object_object_add(object, name,
			       json_object_new_double_s(real, text));
}

/* JSON lets these through, and a terminal obeys them. */
static bool is_unsafe_in_json(wchar_t wide)
{
	return (wide >= 0x7f && wide < 0xa0) || changes_direction(wide);
}

void json_print(FILE *stream, json_object *object)
{
	const char *text = json_object_to_json_string_ext(
		object,
		JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE);

	while (text && *text) {
		wchar_t wide;
		size_t len = decode_utf8(text, &wide);

		if (len && is_unsafe_in_json(wide))
			fprintf(stream, "\\u%04x", (unsigned int)wide);
		else
			fwrite(text, 1, MAX(len, 1), stream);
		text += MAX(len, 1);
	}
	fputc('\n', stream);
	json_object_put(object);
}

static double megabytes_per_second(uint64_t bytes, double seconds)
{
	return seconds > 0 ? (double)bytes / 1e6 / seconds : 0;
}

static void add_rate(json_object *object, uint64_t bytes, double seconds)
{
	json_add_number(object, "bytes", bytes);
	add_real(object, "seconds", seconds);
	add_real(object, "mb_per_second", megabytes_per_second(bytes, seconds));
}

void print_copy(const struct totals *totals, FILE *json)
{
	json_object *object;

	if (!json) {
		if (!isatty(STDERR_FILENO))
			return;
		if (totals->files)
			fprintf(stderr, "%" PRIu64 " files and ",
				totals->files);
		fprintf(stderr, "%" PRIu64 " bytes in %.2f s, %.1f MB/s\n",
			totals->bytes, totals->seconds,
			megabytes_per_second(totals->bytes, totals->seconds));
		return;
	}
	object = json_object_new_object();
	add_rate(object, totals->bytes, totals->seconds);
	json_add_number(object, "rewritten_bytes", totals->rewritten);
	if (totals->files)
		json_add_number(object, "files", totals->files);
	json_print(json, object);
}

int conclude_copy(int err, const struct copy *copy, FILE *json)
{
	const struct totals totals = { .bytes = copy->copied,
				       .rewritten = copy->rewritten,
				       .seconds = progress_end() };

	if (!err)
		print_copy(&totals, json);
	return err;
}

static json_object *bench_json(const struct bench_result *result)
{
	json_object *object = json_object_new_object();

	json_add_text(object, "operation", result->writes ? "write" : "read");
	json_add_number(object, "block", result->pace.block);
	json_add_number(object, "depth", result->pace.depth);
	json_add_number(object, "requests", result->requests);
	add_rate(object, result->bytes, result->elapsed);
	add_real(object, "cpu_us_per_request",
		 1e6 * result->processor / (double)result->requests);
	add_real(object, "median_us", 1e6 * result->median);
	add_real(object, "p99_us", 1e6 * result->p99);
	json_add_number(object, "filled_bytes", result->filled);
	return object;
}

static void print_bench_row(const struct bench_result *result)
{
	double requests = (double)result->requests;

	printf("%-9s %8zu %5u %9.1f %10.0f %14.1f %10.0f %10.0f %12" PRIu64
	       " %12" PRIu64 "\n",
	       result->writes ? "write" : "read", result->pace.block,
	       result->pace.depth,
	       megabytes_per_second(result->bytes, result->elapsed),
	       requests / result->elapsed, 1e6 * result->processor / requests,
	       1e6 * result->median, 1e6 * result->p99, result->bytes,
	       result->filled);
}

void print_bench(const struct bench_result *results, size_t count, bool json)
{
	json_object *list;

	if (!json) {
		puts("operation    block depth      MB/s requests/s CPU-us/request  median-us     p99-us        bytes filled-bytes");
		for (size_t i = 0; i < count; i++)
			print_bench_row(&results[i]);
		return;
	}
	list = json_object_new_array();
	for (size_t i = 0; i < count; i++)
		json_object_array_add(list, bench_json(&results[i]));
	json_print(stdout, list);
}

void note_partial_write(const struct copy *copy)
{
	partial.is_known = true;
	partial.durable = copy->copied;
	partial.uncertain = copy->touched - copy->copied;
	extend_failure("; from offset %" PRIu64 ", the first %" PRIu64
		       " bytes are on the disk, the next %" PRIu64
		       " may have changed, and the rest is as it was",
		       copy->offset, partial.durable, partial.uncertain);
}

void print_failure(const char *reason)
{
	flockfile(stderr);
	progress_wipe();
	fprintf(stderr, "%s: ", program_invocation_short_name);
	print_escaped(stderr, reason);
	fputc('\n', stderr);
	funlockfile(stderr);
}

int conclude(int err, FILE *json)
{
	const char *reason;
	json_object *object;

	if (!err && (fflush(stdout) || ferror(stdout)))
		err = fail("cannot write the output: %s", strerror(errno));
	if (!err)
		return EXIT_SUCCESS;

	reason = failure() ? failure() : "failed";
	print_failure(reason);
	if (json) {
		object = json_object_new_object();
		json_add_text(object, "error", reason);
		if (partial.is_known) {
			json_add_number(object, "bytes", partial.durable);
			json_add_number(object, "uncertain_bytes",
					partial.uncertain);
		}
		json_print(json, object);
		fflush(json);
	}
	pass_signal_on();
	return EXIT_FAILURE;
}
