/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "report.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static struct {
	FILE *out;
	bool quiet;
	/* Whether the latest finding was printed. */
	bool showing;
	unsigned int counts[FAULT + 1];
} report;

/* Lines, each with its newline. The progress thread logs too. */
static char logged[LOG_SIZE];
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

int __wrap_fi_log_enabled(const struct fi_provider *provider,
			  enum fi_log_level level, enum fi_log_subsys subsys);
void __wrap_fi_log(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsys, const char *function, int line,
		   const char *format, ...)
	__attribute__((format(printf, 6, 7)));

int __wrap_fi_log_enabled(const struct fi_provider *provider,
			  enum fi_log_level level, enum fi_log_subsys subsys)
{
	return level == FI_LOG_WARN;
}

void __wrap_fi_log(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsys, const char *function, int line,
		   const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	pthread_mutex_lock(&log_lock);
	/* A device's fault is logged for each of its addresses. */
	if (!strstr(logged, text))
		snprintf(logged + strlen(logged),
			 sizeof(logged) - strlen(logged), "%s", text);
	pthread_mutex_unlock(&log_lock);
}

void take_log(char lines[LOG_SIZE])
{
	pthread_mutex_lock(&log_lock);
	memcpy(lines, logged, sizeof(logged));
	*logged = '\0';
	pthread_mutex_unlock(&log_lock);
}

void forget_log(void)
{
	char lines[LOG_SIZE];

	take_log(lines);
}

void findings_from_log(enum grade grade)
{
	char lines[LOG_SIZE];

	take_log(lines);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			finding(grade, "%s", line);
}

void advice_from_lines(char *lines)
{
	for (char *line; (line = strsep(&lines, "\n"));)
		if (*line)
			advice("%s", line);
}

void advice_from_log(void)
{
	char lines[LOG_SIZE];

	take_log(lines);
	advice_from_lines(lines);
}

void report_start(FILE *out, bool quiet)
{
	memset(&report, 0, sizeof(report));
	report.out = out;
	report.quiet = quiet;
	forget_log();
}

void heading(const char *title)
{
	if (!report.quiet)
		fprintf(report.out, "%s\n", title);
}

static __attribute__((format(printf, 2, 0))) void
print_line(const char *label, const char *format, va_list args)
{
	if (!report.showing)
		return;
	fprintf(report.out, "  %-6s", label);
	vfprintf(report.out, format, args);
	fputc('\n', report.out);
	/* The next check may be the one that hangs in a driver. */
	fflush(report.out);
}

void finding(enum grade grade, const char *format, ...)
{
	static const char *const labels[] = { [GOOD] = "ok",
					      [NOTE] = "note",
					      [WARNING] = "WARN",
					      [FAULT] = "FAIL" };
	va_list args;

	report.counts[grade]++;
	report.showing = !report.quiet || grade >= WARNING;
	va_start(args, format);
	print_line(labels[grade], format, args);
	va_end(args);
}

void advice(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line("", format, args);
	va_end(args);
}

bool report_end(void)
{
	if (report.counts[FAULT])
		fputs("rdmastor cannot work here: mend what is marked FAIL.\n",
		      report.out);
	else if (report.counts[WARNING])
		fputs("rdmastor works here, but see what is marked WARN.\n",
		      report.out);
	else if (!report.quiet)
		fputs("rdmastor works here.\n", report.out);
	return !report.counts[FAULT];
}
