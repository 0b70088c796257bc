# Builds objects, sends them through the printer and the parser, and groups them.
[range(13000) | {id: ., name: "user-\(.)", team: (. * 7919 % 500), tags: [. % 7, . % 11 | tostring]}]
| tojson | fromjson
| group_by(.team)
| map({team: .[0].team, names: (map(.name) | join(","))})
| map(.names | length) | add
