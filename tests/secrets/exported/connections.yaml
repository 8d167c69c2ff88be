api:
  conn_type: http
  description: null
  extra: '{"token": "tok-12345", "retries": 3}'
  host: https://api.example.com
  login: null
  password: null
  port: null
  schema: null
cloud:
  conn_type: google_cloud_platform
  description: null
  extra: null
  host: null
  login: null
  password: null
  port: null
  schema: null
local:
  conn_type: sqlite
  description: null
  extra: null
  host: /var/Data/app.db
  login: null
  password: null
  port: null
  schema: null
pin:
  conn_type: ftp
  description: null
  extra: null
  host: h
  login: 'yes'
  password: '007'
  port: null
  schema: null
warehouse:
  conn_type: postgres
  description: The main one
  extra: '{"sslmode": "require"}'
  host: db.example.com
  login: etl
  password: "p@ss/w\xF6rd #1?"
  port: 5432
  schema: sales
