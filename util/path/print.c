/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "print.h"

#include <arpa/inet.h>
#include <stdio.h>

struct gid_text format_gid(const union ibv_gid *gid)
{
	struct gid_text out;

	inet_ntop(AF_INET6, gid->raw, out.text, sizeof(out.text));
	return out;
}

/* In Gb/s, by the rate's code; 0 for one that is newer than this table. */
static double rate_of(const struct ibv_path_record *record)
{
	static const double rates[] = { 0,   0,	  2.5, 10,  30,	 5,  20,
					40,  60,  80,  120, 14,	 56, 112,
					168, 25,  100, 200, 300, 28, 50,
					400, 600, 800, 1200 };
	unsigned int code = record->rate & RS_PATH_VALUE_MASK;

	return code < RS_ARRAY_SIZE(rates) ? rates[code] : 0;
}

void print_path(struct printer *printer, const struct rs_path_entry *entry,
		const char *source)
{
	const struct ibv_path_record *record = &entry->record;
	unsigned int dlid = be16toh(record->dlid),
		     sl = be16toh(record->qosclass_sl) & RS_PATH_SL_MASK;
	unsigned int mtu = 128U << (record->mtu & 0x7U);
	struct gid_text dgid = format_gid(&record->dgid);

	if (!printer->json) {
		printf("dgid=%s dlid=%u sl=%u mtu=%u rate=%g source=%s\n",
		       dgid.text, dlid, sl, mtu, rate_of(record), source);
		return;
	}
	printf("%s\n  {\"dgid\": \"%s\", \"dlid\": %u, \"sl\": %u, \"mtu\": %u, \"rate\": %g, \"source\": \"%s\", ",
	       printer->printed++ ? "," : "[", dgid.text, dlid, sl, mtu,
	       rate_of(record), source);
	printf("\"sgid\": \"%s\", \"slid\": %u, \"pkey\": %u, \"tos\": %u, \"service\": %u, \"packet_lifetime\": %u}",
	       format_gid(&record->sgid).text, be16toh(record->slid),
	       be16toh(record->pkey), entry->key.tos, entry->key.service,
	       record->packetlifetime & RS_PATH_VALUE_MASK);
}

bool print_end(const struct printer *printer)
{
	if (printer->json)
		puts(printer->printed ? "\n]" : "[]");
	return !fflush(stdout) && !ferror(stdout);
}
