/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/tuning.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/tool.h"

/* Room for one burst of requests while the one before is acknowledged. */
#define PEER_CREDITS 32
/* For the calls that move no file data. */
#define SPARE_KEYS 8
/* Each takes time to make. Further keys are regions, which work too. */
#define MAX_WINDOWS 2048

static void suggest(const char *setting, size_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "%zu", value);
	setenv(setting, text, 0);
}

void tune_provider(size_t keys)
{
	suggest("FI_RDMASTOR_PEER_CREDITS", PEER_CREDITS);
	/* The provider keeps a quarter of them for its own transfers. */
	suggest("FI_RDMASTOR_WINDOWS",
		MIN((keys + SPARE_KEYS) * 4 / 3, MAX_WINDOWS));
}
