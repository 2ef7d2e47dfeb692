/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The ways to print a survey that has been linked. */
#ifndef STAT_FORMATS_H
#define STAT_FORMATS_H

#include <stdio.h>

#include "stat/survey.h"

/* With an @earlier survey, which may be empty, it shows rates too. */
void print_table(FILE *out, const struct survey *survey,
		 const struct survey *earlier);
/* Only the findings, with which the table ends. */
void print_findings(FILE *out, const struct survey *survey);
/* One object, on one line. */
void print_json(FILE *out, const struct survey *survey);
void print_prometheus(FILE *out, const struct survey *survey);

#endif
