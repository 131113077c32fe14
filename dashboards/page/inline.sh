#!/usr/bin/env bash
# Prints the page as one file, with its style and script inside and a content security policy that
# allows only those two. The modules become one: their imports, each a single line, are dropped.
set -euo pipefail
cd "$(dirname "$0")"
export LC_ALL=C

modules() {
	local module
	for module in *.js; do
		[ "$module" = main.js ] || cat "$module"
	done
	cat main.js
}

# The digest of $1 as a policy wants it.
digest() {
	local escapes
	escapes=$(printf '%s' "$1" | sha256sum | sed 's/ .*//; s/../\\x&/g')
	printf "'sha256-%s'" "$(printf '%b' "$escapes" | base64)"
}

style=$(cat page.css)
script=$(modules | sed '/^import .* from ".*";$/d; s/^export //')
policy="default-src 'none'; script-src $(digest "$script"); style-src $(digest "$style")"
policy+="; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
policy+="; require-trusted-types-for 'script'"

while IFS= read -r line; do
	case $line in
	'<!-- policy -->') printf '<meta http-equiv="Content-Security-Policy" content="%s">\n' "$policy" ;;
	*'href="page.css"'*) printf '<style>%s</style>\n' "$style" ;;
	*'src="main.js"'*) printf '<script type="module">%s</script>\n' "$script" ;;
	*) printf '%s\n' "$line" ;;
	esac
done <index.html
