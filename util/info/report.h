/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The report: findings under headings, each with its advice, and a verdict.
 *
 * The provider already logs the cause and the remedy of each fault. So its log
 * is collected here, and the checks quote it instead of saying it again.
 */
#ifndef INFO_REPORT_H
#define INFO_REPORT_H

#include <stdbool.h>
#include <stdio.h>

enum grade {
	GOOD,
	/* Worth knowing, and nothing to mend. */
	NOTE,
	/* It works, but slowly or only for small jobs. */
	WARNING,
	FAULT,
};

/* A @quiet report has only warnings and faults. */
void report_start(FILE *out, bool quiet);
/* Prints the verdict, and returns whether there was no fault. */
bool report_end(void);

void heading(const char *title);
void finding(enum grade grade, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* A further line for the latest finding. */
void advice(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define LOG_SIZE 8192

/* These four use up what the provider has logged, on any thread. */
void forget_log(void);
/* Each of its warnings becomes a finding, */
void findings_from_log(enum grade grade);
/* or advice. */
void advice_from_log(void);
/* A child process takes them, for its parent to give as advice. */
void take_log(char lines[LOG_SIZE]);

void advice_from_lines(char *lines);

#endif
