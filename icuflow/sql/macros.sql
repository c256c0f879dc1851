-- Shared by all queries. `item` is a row of the concept dictionary.

-- No body temperature in Celsius is over 70, and none in Fahrenheit is under it.
CREATE MACRO to_celsius(x) AS CASE WHEN x >= 70 THEN round((x - 32) / 1.8, 4) ELSE x END;

CREATE MACRO to_percent(x) AS CASE WHEN x <= 1 THEN round(x * 100, 4) ELSE x END;

-- Living patients lie near 1.2 mmol/L, which is 4.8 mg/dL; 2.2 is implausible on either scale.
CREATE MACRO to_ionized_mmol(x) AS CASE WHEN x > 2.2 THEN round(x / 4.008, 4) ELSE x END;

CREATE MACRO in_clinical_units(x, item) AS item.scale * CASE
    WHEN item.convert IS NULL THEN x
    WHEN item.convert = 'to_celsius' THEN to_celsius(x)
    WHEN item.convert = 'to_percent' THEN to_percent(x)
    WHEN item.convert = 'to_ionized_mmol' THEN to_ionized_mmol(x)
    WHEN item.convert = 'to_negative' THEN -abs(x)
    WHEN item.convert = 'to_flag' THEN (x <> 0)::DOUBLE
    WHEN item.convert = 'to_hours_before' THEN -x / 60
END;

CREATE MACRO flag_in(text, item) AS CASE
    WHEN regexp_matches(text, item.yes) THEN 1
    WHEN regexp_matches(text, item.no) THEN 0
    WHEN item.yes IS NULL AND text IS NOT NULL THEN 1
END;

CREATE MACRO expiry(moment, item) AS moment + to_seconds(3600 * item.lasts_hours);

-- Routes to the eye, ear, nose or skin.
CREATE MACRO is_local(route) AS
    regexp_matches(route, '(?i)eye|\bears?\b|ophth|otic|^top|nas(al)?$|irrig|^(tp|nu|vg|o[dsu]|a[dsu]|dwell|lock)$');

-- Of a unit such as mcg/kg/min, in lower case.
CREATE MACRO amount_of(unit) AS split_part(unit, '/', 1);

CREATE MACRO size_of(unit) AS CASE WHEN amount_of(unit) IN ('mg', 'l') THEN 1000 ELSE 1 END / CASE
    WHEN unit LIKE '%/min' THEN 1
    WHEN unit LIKE '%/h%' THEN 60
END;

-- Empty unless both units are of a mass, of a volume or of units. A drug in mL has no known strength.
CREATE MACRO rate_in(wanted, rate, given, weight) AS CASE
    WHEN rate = 0 THEN 0
    WHEN regexp_replace(amount_of(given), '^m[cl]?|s$', '', 'g') = regexp_replace(amount_of(wanted), '^m[cl]?|s$', '', 'g')
        OR (amount_of(given), amount_of(wanted)) = ('l', 'ml')
    THEN round(rate * size_of(given) / size_of(wanted) * CASE
        WHEN contains(given, '/kg') = contains(wanted, '/kg') THEN 1
        WHEN weight BETWEEN 20 AND 400 THEN CASE WHEN contains(given, '/kg') THEN weight ELSE 1 / weight END
    END, 8)
END;

CREATE MACRO is_valid(x, item) AS x BETWEEN item.lowest AND item.highest;

-- `series` is a row of the units that a table or MEDS dataset states.
CREATE MACRO in_our_unit(x, series) AS CASE
    WHEN series.factor = 1 AND series.zero = 0 THEN x
    ELSE round((x - series.zero) / series.factor, 6)
END;

-- A result past an assay's limit, such as "<0.01" or "GREATER THAN 1,000", counts as that limit.
CREATE MACRO bound_in(text) AS try_cast(replace(regexp_replace(
    regexp_extract(text, '(?i)^(?:[<>]=?|[≤≥]|less than|greater than)\s*(\d*[.,]?\d+)', 1),
    '^([1-9]\d*),(\d{3})$', '\1\2'), ',', '.') AS DOUBLE);

-- Bedside values stay under a thousand, so a comma in one is a decimal mark.
-- Some hospitals write a score with its meaning, as in "4-->(M4) withdraws from pain".
CREATE MACRO number_in(text) AS coalesce(
    try_cast(replace(rtrim(split_part(text, '-->', 1), '% '), ',', '.') AS DOUBLE), bound_in(text));

-- The last instant of a day, which is when a bare date is surely known.
CREATE MACRO day_end(moment) AS moment::DATE + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND;

-- When an eICU entry could be seen: once entered, and not before the row that it is filed under.
CREATE MACRO entered_at(unit, minute, entered) AS CASE WHEN minute IS NOT NULL
    THEN greatest(unit.starts_at + to_minutes(greatest(minute, entered)), unit.known_from)
END;

-- From MIMIC-IV's name of a unit, or from our own.
CREATE MACRO unit_type_of(unit) AS CASE
    WHEN unit IN ('medical', 'surgical', 'mixed', 'cardiac_surgery') THEN unit
    WHEN unit ILIKE '%neuro%' THEN 'neuro'
    WHEN unit ILIKE '%cvicu%' THEN 'cardiac_surgery'
    WHEN unit ILIKE '%coronary%' THEN 'coronary'
    WHEN unit ILIKE '%micu/sicu%' THEN 'mixed'
    WHEN unit ILIKE '%micu%' THEN 'medical'
    WHEN unit ILIKE '%sicu%' THEN 'surgical'
END;

-- Floating-point sums depend on the order of their terms, and so on the number of threads.
CREATE MACRO exact_sum(x) AS sum(try_cast(x AS DECIMAL(18, 8)))::DOUBLE;

-- Whether an event could be seen at a moment: it had been filed, and not yet revised.
CREATE MACRO was_known(known_at, replaced_at, moment) AS
    known_at <= moment AND (replaced_at IS NULL OR replaced_at > moment);

-- One value for a period, by a concept's rule.
CREATE MACRO aggregated(rule, x, moment) AS CASE rule
    WHEN 'mean' THEN exact_sum(x) / count(*)
    WHEN 'sum' THEN exact_sum(x)
    WHEN 'min' THEN min(x)
    WHEN 'max' THEN max(x)
    WHEN 'last' THEN (max((moment, x)) FILTER (rule = 'last'))[2]
END;

-- A source with nominal dates has no birth year, but an age for each stay.
CREATE MACRO age_at(moment, birth_year, age_in_stay) AS
    coalesce(year(moment) - birth_year, age_in_stay);
