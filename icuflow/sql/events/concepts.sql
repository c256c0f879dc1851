-- The dictionary as tables: `concepts` has a row per concept, `items` a row per place that keeps one.
-- An enumeration sorts and groups faster than text.
CREATE TYPE concept_name AS ENUM (SELECT concept FROM ranges ORDER BY concept);

CREATE TABLE concepts AS SELECT * REPLACE (concept::concept_name AS concept) FROM ranges;

CREATE TABLE items AS
SELECT * REPLACE (concept::concept_name AS concept) FROM listed_items JOIN ranges USING (concept);

CREATE TYPE origin_name AS ENUM (FROM origins);
