#include "serve/reply.h"

#include "record/json_write.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 3, 0))) static void put_message(struct reply *reply, const char *type,
							      const char *format, va_list arguments)
{
	char message[512];

	if (reply->ended)
		return;
	vsnprintf(message, sizeof(message), format, arguments);
	json_begin_line(&reply->text, type);
	json_put_string(&reply->text, "message", message);
	json_end_line(&reply->text);
}

void reply_notice(struct reply *reply, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	put_message(reply, "notice", format, arguments);
	va_end(arguments);
}

void reply_fail(struct reply *reply, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	put_message(reply, "error", format, arguments);
	va_end(arguments);
	reply->ended = true;
}

void reply_end(struct reply *reply)
{
	if (reply->ended)
		return;
	json_begin_line(&reply->text, "end");
	json_end_line(&reply->text);
	reply->ended = true;
}
