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
END;

CREATE MACRO is_valid(x, item) AS x BETWEEN item.lowest AND item.highest;

-- Bedside values stay under a thousand, so a comma in one is a decimal mark.
CREATE MACRO number_in(text) AS try_cast(replace(rtrim(text, '% '), ',', '.') AS DOUBLE);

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
