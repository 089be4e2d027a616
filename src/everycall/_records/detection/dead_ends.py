"""Tells, from text as it is written, that one of the assignments' keywords leads to no secret.

Code and prose are full of `key` and `token`, and `assignments.find` costs twenty times what this does.
Each branch restates a little of that rule, so a test holds the two against each other. A keyword that no
branch fits merely goes on to the rule.
"""

import re
from functools import reduce

from everycall._records.detection import assignments, names
from everycall._records.detection.patterns import LazyPattern

_SOURCE = rb"""
    # The keyword does not end its name. A telling word after it has a keyword of its own, except for `pat`.
      (?: (?! ENDING (?![a-z]) ) [a-z]
        | (?<=[A-Z]{2}) (?! (?i:ENDING) (?![A-Z]{2}) ) [A-Z]{2} (?![a-z])
        | (?: [_.] | (?=[A-Z]) ) (?! (?i:LATER_WORD) (?![a-z]) ) (?=[A-Za-z][a-z]{2})
      ) (?! [\w.-]{0,32} (?i:pat) (?![a-z]) )

    # A name that is just `key`, `token` or the like holds only a long value that looks random.
    | (?: (?<=[ (\[,]key) | (?<=[ (\[,]token) | (?<=key)s | (?<=token)s )
      \]? (?: [ ]?=[ ]? | :[ ] (?!.{1,25}?[ ]=[ ][\\QUOTES]) ) (?!SCHEME) (?:PLAIN|\w[\w.,:()\[\]]{0,4}+) GAP

    | [\w.-]{0,32}+
      (?: [\[;}] | \) (?![ ](?:\|\||\?\?|or)[ ]) | \] (?:[).,\[]|NEWLINE) | \( [\w)]
        # A variable as the next argument, and a line that does not name a value.
        | ,[ ]? (?![Vv]alue[ ]?[:=\\QUOTES]) [\w(]
        | ,? NEWLINE GAP*+ (?![Vv]alue) [\w\#@)\]}]
        # Without a sign, or on the next line, only what looks like a password counts.
        | (?: [ ]is[ ] | [ ]++ (?!is:?[ ]|or[ ]\W) | (?::|[ ]?=[ ]?[(\[]) NEWLINE [ ]++ )
          (?!SCHEME|[Vv]alue) (?: PLAIN | [a-z]{1,2} | [!%*/<^]=? | [+-]= | \# ) GAP
        # A call, a subscript or nothing at all.
        | \]? [ ]?=[ ]?
          (?: (?=[\w.]{0,40}?[a-z]{4}) [A-Za-z_]\w{0,40}+ (?:\.[A-Za-z_]\w{0,40}+){0,3}+ [(\[]
            | (?:None|True|False|\[\]|\{\}) ,? GAP )
      )
"""
_TERMS = {
    b"ENDING": rb"(?<=(?i:pass))(?:words?|wd|phrase|code)|s|d|orization|entials?|nature",
    b"LATER_WORD": b"|".join([*sorted(names.QUALIFIERS), b"words?|phrase|code"]),
    # Up to six words of three letters or more, which never look random.
    b"PLAIN": rb"(?:_?[A-Za-z][a-z]{2,15}+[_.,:()\[\]]{0,2}+){1,6}+",
    b"SCHEME": b"(?i:%b)[ ]" % assignments.SCHEMES,
    b"GAP": rb"[ ]|NEWLINE",
    b"NEWLINE": rb"\n|\\++n",
}

DEAD_END = LazyPattern(
    reduce(lambda source, term: source.replace(term, b"(?:%b)" % _TERMS[term]), _TERMS, _SOURCE), re.VERBOSE
)
"""Matches at the end of a keyword."""
