-- Run once, by psql, before the exporter's first start: that is when mmc_dashboards is granted the history views.
\set store_password `cat /run/secrets/store_password`
\set dashboards_password `cat /run/secrets/dashboards_password`

-- A statement that fails would otherwise be logged with its password.
SET log_min_error_statement = panic;

CREATE ROLE mmc LOGIN PASSWORD :'store_password';
CREATE ROLE mmc_dashboards LOGIN PASSWORD :'dashboards_password';
ALTER ROLE mmc_dashboards SET default_transaction_read_only = on;
ALTER ROLE mmc_dashboards SET statement_timeout = '60s';

CREATE DATABASE mmc OWNER mmc;
REVOKE ALL ON DATABASE mmc FROM PUBLIC;
GRANT CONNECT ON DATABASE mmc TO mmc_dashboards;
