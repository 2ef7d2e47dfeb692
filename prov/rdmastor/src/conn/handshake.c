/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/handshake.h"

#include <errno.h>
#include <string.h>

struct rs_hello_wire rs_hello_encode(const struct rs_hello *hello)
{
	return (struct rs_hello_wire){
		.magic = htole32(RS_HELLO_MAGIC),
		.version = RS_WIRE_VERSION,
		.refusal = hello->refusal,
		.port = htole16(hello->port),
		.incarnation = htole64(hello->incarnation),
		.serial = htole64(hello->serial),
		.flush_key = htole32(hello->flush_key),
		.traits = htole32(hello->traits),
	};
}

static int identify(struct rs_hello *hello, bool is_ours, uint8_t version)
{
	*hello = (struct rs_hello){ 0 };
	if (!is_ours)
		return -EPROTO;
	hello->version = version;
	return version == RS_WIRE_VERSION ? 0 : -EPROTONOSUPPORT;
}

int rs_hello_decode(struct rs_hello *hello, const void *data)
{
	struct rs_hello_wire wire;
	int err;

	memcpy(&wire, data, sizeof(wire));
	err = identify(hello, le32toh(wire.magic) == RS_HELLO_MAGIC,
		       wire.version);
	if (err)
		return err;
	hello->refusal = wire.refusal;
	hello->port = le16toh(wire.port);
	hello->incarnation = le64toh(wire.incarnation);
	hello->serial = le64toh(wire.serial);
	hello->flush_key = le32toh(wire.flush_key);
	hello->traits = le32toh(wire.traits);
	return hello->port ? 0 : -EPROTO;
}

struct rs_greeting_wire rs_greeting_encode(const struct rs_hello *hello,
					   struct rs_private_data data)
{
	struct rs_greeting_wire wire = {
		.magic = htole32(RS_GREETING_MAGIC),
		.version = RS_WIRE_VERSION,
		.refusal = hello->refusal,
		.traits = (uint8_t)hello->traits,
		.data_len = (uint8_t)rs_min(data.len, RS_GREETING_DATA),
		.flush_key = htole32(hello->flush_key),
	};

	if (data.len)
		memcpy(wire.data, data.bytes, wire.data_len);
	return wire;
}

int rs_greeting_decode(struct rs_hello *hello, struct rs_private_data *data,
		       const void *from)
{
	struct rs_greeting_wire wire;
	int err;

	memcpy(&wire, from, sizeof(wire));
	*data = (struct rs_private_data){
		(const char *)from + offsetof(struct rs_greeting_wire, data), 0
	};
	err = identify(hello, le32toh(wire.magic) == RS_GREETING_MAGIC,
		       wire.version);
	if (err || wire.data_len > RS_GREETING_DATA)
		return err ? err : -EPROTO;
	hello->refusal = wire.refusal;
	hello->traits = wire.traits;
	hello->flush_key = le32toh(wire.flush_key);
	data->len = wire.data_len;
	return 0;
}
